"""The admin API under `/context`. `routes` is the table; what each route does is in `engine/admin`."""
