"""History as a straight line of stages, without what has been undone. Export and bisect both follow it."""
