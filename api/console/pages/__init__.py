"""The pages and their actions, one module for each subject."""
