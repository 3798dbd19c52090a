"""The messages of the API, as protoc writes them."""
