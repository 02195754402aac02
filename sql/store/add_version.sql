INSERT INTO migrations (version) SELECT {version:UInt32}
