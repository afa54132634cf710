"""From stored records to tables."""
