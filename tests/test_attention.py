import pytest
import torch

from speech.nn.attention import Attention
from speech.nn.attention_decoder import AttentionDecoder
from speech.nn.recurrent import BidirectionalLayer, RecurrentEncoder, length_mask

KINDS = ["additive", "dot", "location"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("coverage", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_padding_gets_exactly_no_weight_and_no_nan(kind, coverage, dtype):
    attention = Attention(kind, 5, 6, 7, coverage=coverage).to(dtype)
    mask = length_mask(torch.tensor([9, 4, 0]), 9)
    memory = (30 * torch.randn(3, 9, 6)).masked_fill(~mask[..., None], torch.nan).to(dtype)
    state = attention.start(memory, mask)
    for _ in range(3):
        context, weights, state = attention(torch.randn(3, 5).to(dtype), state)
        assert not weights[~mask].any()
        assert weights.sum(1).tolist() == pytest.approx([1, 1, 0], abs=0.02)
    context.float().sum().backward()
    assert context.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in attention.parameters())


def test_additive_attention_is_bahdanaus_formula():
    attention = Attention("additive", 5, 6, 7)
    query, memory = torch.randn(1, 5), torch.randn(1, 4, 6)
    context, weights, _ = attention(query, attention.start(memory, torch.ones(1, 4, dtype=bool)))
    scores = attention.energy((attention.query(query) + attention.key(memory[0])).tanh())[:, 0]
    torch.testing.assert_close(weights[0], scores.softmax(0))
    torch.testing.assert_close(context[0], scores.softmax(0) @ memory[0])


@pytest.mark.parametrize(
    ("kind", "coverage", "remembers"),
    [
        ("additive", False, False),
        ("location", False, True),
        ("additive", True, True),
        ("dot", True, True),
    ],
)
def test_only_location_and_coverage_depend_on_earlier_steps(kind, coverage, remembers):
    attention = Attention(kind, 5, 6, 7, coverage=coverage)
    if coverage:
        torch.nn.init.normal_(attention.coverage)
    query = torch.randn(1, 5)
    state = attention.start(torch.randn(1, 4, 6), torch.ones(1, 4, dtype=bool))
    _, first, state = attention(query, state)
    _, second, state = attention(query, state)
    assert torch.equal(first, second) != remembers
    torch.testing.assert_close(state.coverage, first + second)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_padding_never_leaks_through_the_backward_rnn(cell):
    encoder = RecurrentEncoder(cell, 3, 4, 2, 0)
    inputs, lengths = 10 * torch.randn(3, 8, 3), torch.tensor([8, 1, 5])
    together = encoder(inputs, lengths)
    for row, length in enumerate(lengths):
        alone = encoder(inputs[row, None, :length], length[None])
        torch.testing.assert_close(together[row, :length], alone[0])
        assert not together[row, length:].any()


def test_a_layer_equals_torchs_own_bidirectional_lstm():
    layer = BidirectionalLayer("lstm", 3, 4)
    oracle = torch.nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": part for name, part in layer.back.state_dict().items()}
    oracle.load_state_dict(layer.ahead.state_dict() | backward)
    inputs = torch.randn(2, 6, 3)
    torch.testing.assert_close(layer(inputs, torch.tensor([6, 6])), oracle(inputs)[0])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("kind", KINDS)
def test_stepwise_and_alone_equals_teacher_forcing_in_a_batch(kind, cell):
    sizes = {"size": 5, "embedding_size": 3, "attention_size": 4}
    decoder = AttentionDecoder(7, 6, cell=cell, attention=kind, coverage=True, dropout=0, **sizes)
    torch.nn.init.normal_(decoder.attention.coverage)
    memory, lengths, targets = (
        torch.randn(2, 9, 6),
        torch.tensor([9, 4]),
        torch.randint(1, 7, (2, 5)),
    )
    taught = decoder.teach(memory, lengths, targets).log_probs
    state = decoder.start(memory[1:, :4], lengths[1:])
    for step, token in enumerate([0, *targets[1].tolist()]):
        decoded = decoder(torch.tensor([[token]]), state)
        state = decoded.state
        torch.testing.assert_close(decoded.log_probs[0, 0], taught[1, step])
