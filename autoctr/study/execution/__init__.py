"""Where trials run: in this process, in local workers, or on other machines."""
