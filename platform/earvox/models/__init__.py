"""Model families: how each hears audio, is prompted and computes."""
