"""What every model shares: types, units, checks, kinds of setting, tables and fitting."""
