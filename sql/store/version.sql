SELECT max(version) FROM {database:Identifier}.migrations
