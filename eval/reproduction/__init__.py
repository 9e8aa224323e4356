"""The four sources' tables, measured again, and the results page that shows them."""
