raise ImportError("This module is excluded, so nothing may import it.")
