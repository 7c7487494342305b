"""IREE's known faults as data: their list, their reduced cases, and recognising them."""
