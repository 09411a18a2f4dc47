"""Pictures and wireframes of trees."""
