"""From propagation paths to the SNR of each beam."""
