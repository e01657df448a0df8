typedef struct { float a, b; } pair;
pair flip(pair p) { return (pair){p.b, p.a}; }
FIELD double f(record r) {
  return flip((pair){1, r.x}).a;
}

//= first f 0 0.5
