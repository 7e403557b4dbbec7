"""The sentences, notices and tables that several screens share."""
