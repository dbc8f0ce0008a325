"""Sources: tables that are joined on time from Prometheus's queries or from Grafana's exports."""
