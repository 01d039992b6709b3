"""Feeds Plait's readers with damaged queries and files. Each must give a result or one of Plait's own errors."""
