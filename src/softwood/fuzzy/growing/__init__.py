"""Growing: each round adds a share more tests, chosen on membership-weighted rows."""
