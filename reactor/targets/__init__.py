"""Where `notify` sends news: from a receipt to a message, and its delivery."""
