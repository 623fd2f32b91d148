"""Each provider's JSON, behind one small interface."""
