"""The scheme of the quantile paper: equiprobable cells, and LVQ in the encoder and decoder."""
