EXCHANGE TABLES {table:Identifier} AND {copy:Identifier}
