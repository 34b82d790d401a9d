"""Decision rules, confidence, context and accuracy."""
