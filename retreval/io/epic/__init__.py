"""The layouts and the submissions of the EPIC-KITCHENS-100 challenge."""
