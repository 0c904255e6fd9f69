mode: hybrid
