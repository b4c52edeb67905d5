"""One file for each method. `config.METHODS` names them."""
