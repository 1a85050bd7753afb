"""The bidirectional RNN with a CTC head and an attention decoder."""
