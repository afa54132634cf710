"""What a competent user would write without this project."""
