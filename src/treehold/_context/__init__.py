"""What every operation works with: a workspace's shared resources, and who is acting."""
