"""HeartGraph: from hospital records to calibrated risks."""
