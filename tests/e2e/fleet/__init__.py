"""Daemons that many share: tenants, fairness, replicas and the shared cache."""
