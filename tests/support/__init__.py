"""What the tests share: databases to fill, an oracle, and random problems."""
