typedef struct { double x, y, z; } vec;
vec add(vec a, vec b) { return (vec){a.x + b.x, a.y + b.y, a.z + b.z}; }
FIELD double f(record r) {
  return add((vec){r.x, 0, 1}, (vec){1, r.y, 1}).x;
}

//= first f 1 1.5
