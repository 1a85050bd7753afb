"""The ARPAbet phones of the CMU Pronouncing Dictionary, without stress."""

VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
CONSONANTS = (
    *("B", "CH", "D", "DH", "F", "G", "HH", "JH", "K", "L", "M", "N"),
    *("NG", "P", "R", "S", "SH", "T", "TH", "V", "W", "Y", "Z", "ZH"),
)
SILENCE = 0  # the id of anything that is not speech
PHONES = ("_", *VOWELS, *CONSONANTS)
PHONE_IDS = {phone: index for index, phone in enumerate(PHONES) if index != SILENCE}

Pronunciation = tuple[tuple[int, ...], ...]  # the phones of each word
