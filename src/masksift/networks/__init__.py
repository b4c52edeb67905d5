"""Trunks, heads and CAM-Net."""
