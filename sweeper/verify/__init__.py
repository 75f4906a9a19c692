"""The independent check of a plan. It shares no code with the rules, and works every tie out again."""
