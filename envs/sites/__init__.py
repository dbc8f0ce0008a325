"""Where the stations stand: layouts, users' site files and the map projection."""
