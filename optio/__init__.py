"""Optio runs AI agents as durable tasks on Temporal."""
