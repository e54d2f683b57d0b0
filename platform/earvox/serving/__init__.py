"""The Ray Serve application: a gateway that speaks the protocols, and decoders behind it."""
