"""Other forms of the lessons: a fresh copy, worked notebooks, an nbgrader course, its report."""
