-- A role for analysts, Grafana and a console that runs alone. Run this on a ClickHouse server as its administrator.
CREATE ROLE IF NOT EXISTS wanledger_reader SETTINGS readonly = 2, max_execution_time = 300 MAX 3600;
GRANT SELECT, SHOW ON wanledger.* TO wanledger_reader;
