"""From an effect and a clip to the values that match them."""
