"""An interior point on the saddle form of a problem, finished by exact solves on the face that it finds."""
