"""Reads the counters of the links' ports, by SNMP or gNMI."""
