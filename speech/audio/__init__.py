"""Reading, resampling, spectrograms and speech detection."""
