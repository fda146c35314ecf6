"""What opens the formats that earlier releases stored. No other code knows of them."""
