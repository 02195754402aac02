"""What NUMA balancing costs, who is pinned to a socket, and pinning."""
