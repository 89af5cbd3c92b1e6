"""What a campaign runs next."""
