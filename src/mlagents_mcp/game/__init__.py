"""Driving a build or the Editor ourselves, without a trainer."""
