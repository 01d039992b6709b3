"""Reads the cells of a workbook's sheets, and finds the table among them."""
