"""Speed and calibration. Each script is run by its path; the tests import the plain method."""
