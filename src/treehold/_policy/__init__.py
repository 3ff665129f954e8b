"""Permission rules, approvals and quotas."""
