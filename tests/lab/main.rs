//! End-to-end tests: the real binary, on labs with real libvirt, ssh and Hadoop.

mod access;
mod answers;
mod browser;
mod campaigns;
mod chaos;
mod clusters;
mod data;
mod elastic;
mod failures;
mod harness;
mod hosts;
mod jobs;
mod machines;
mod models;
mod queue;
mod server;
mod tuning;

use std::{
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use anyhow::{Result, anyhow};
use harness::{Lab, Skip, trial};

fn main() -> ExitCode {
    let on_the_shared_lab = named![fn(&Lab) -> Result<()>:
        clusters::the_lab_limits_links_and_keeps_to_its_own_namespaces,
        clusters::a_cluster_is_capped_reachable_and_removed_without_its_data,
        clusters::foreign_domains_count_and_survive,
        clusters::of_two_that_race_for_the_last_room_one_is_refused,
        clusters::two_at_once_share_no_name_address_or_core,
        access::a_users_jar_is_kept_from_root_the_host_and_its_libvirt,
        access::a_guest_takes_only_its_clusters_key_and_knows_all_names,
        access::names_paths_and_patterns_stay_text,
        clusters::the_image_is_sent_to_a_host_once,
        hosts::check_passes_a_sound_testbed_and_measures_its_links,
        hosts::check_finds_every_fault_at_once,
        hosts::hosts_are_reached_through_a_jump_host_and_past_a_banner,
        hosts::an_hdfs_with_stock_settings_runs_jobs_and_says_what_it_lacks,
        data::a_folder_with_awkward_names_comes_back_the_same,
        data::put_follows_algorithm_1,
        data::generate_writes_the_size_asked_for_on_the_chosen_hosts,
        data::confine_keeps_every_replica_on_the_chosen_hosts,
        data::an_interrupted_upload_leaves_nothing,
        data::a_live_namenode_and_its_saved_report_give_the_same_blocks,
        data::a_job_refuses_an_input_with_a_corrupt_block,
        jobs::skewed_data_is_read_as_predicted_by_fewer_workers_than_data_hosts,
        jobs::morpho_mode_reads_host_locally,
        jobs::blind_mode_does_not,
        jobs::every_workload_is_right_in_morpho_mode,
        jobs::every_workload_is_right_in_blind_mode,
        jobs::every_workload_is_right_in_emr_mode,
        jobs::a_users_jar_gets_its_arguments_and_settings,
        tuning::jvms_are_kept_for_our_jobs_and_for_a_users_only_if_asked,
        tuning::a_task_is_retried_if_its_container_or_its_jvm_is_killed,
        tuning::stock_tuning_gives_the_same_output_from_hadoops_own_classes,
        elastic::a_cluster_grows_and_shrinks_under_a_job,
        elastic::an_emr_cluster_keeps_its_blocks_as_it_shrinks,
        elastic::two_rotating_workers_read_four_hosts_locally,
        elastic::a_rotation_that_is_killed_goes_on_and_leaves_one_worker,
        queue::six_jobs_share_room_for_two,
        queue::a_job_waits_for_its_data_and_a_large_one_is_passed_once,
        queue::a_killed_server_loses_no_job_and_runs_none_twice,
        queue::callers_are_known_and_limits_hold,
        queue::an_uploaded_job_is_followed_on_the_page,
        campaigns::a_killed_campaign_resumes_and_its_report_is_drawn,
        campaigns::a_detached_campaign_stops_in_time_and_is_fetched,
        campaigns::each_kind_of_invalid_trial_is_flagged,
        models::a_campaign_gives_a_model_and_advice,
        models::tuning_drops_a_poor_setting_and_keeps_the_users_own,
        models::a_settings_file_is_taken_by_up_run_and_submit,
        failures::an_existing_output_is_never_overwritten,
        failures::a_failed_task_is_shown_and_its_logs_are_kept,
        failures::a_job_that_has_lost_all_its_workers_ends,
        failures::an_interrupt_leaves_no_guest,
        failures::a_killed_job_is_a_leftover_that_is_picked_up_or_ended,
        failures::a_cluster_with_the_only_copy_of_an_output_is_kept,
    ];
    let on_their_own = named![fn() -> Result<()>:
        machines::qemu_guests_run_a_job_on_their_pinned_cores,
        machines::kvm_guests_do_too,
        chaos::a_sample_of_seeds_and_cycles_leaves_no_trace,
        machines::a_lab_that_does_not_fit_in_memory_is_refused,
    ];

    // `make chaos` runs the first two, and `make test-slow` the others.
    let slow = named![fn() -> Result<()>:
        chaos::fifty_cycles,
        chaos::seeds,
        machines::the_papers_testbed_runs_sixteen_workers,
        campaigns::every_workload_is_found_right_in_a_campaign,
        campaigns::guests_that_share_a_disk_slow_down_and_account_for_its_bytes,
    ];

    let shared = Arc::new(OnceLock::new());
    let mut trials = Vec::from(on_their_own.map(|(name, test)| trial(name, test)));
    trials.extend(on_the_shared_lab.map(|(name, test)| {
        let shared = Arc::clone(&shared);
        trial(name, move || {
            let start =
                || Lab::start(include_str!("../../testbed/demo.toml"), &harness::hypervisor());
            let lab =
                shared.get_or_init(start).as_ref().map_err(|error| match error.downcast_ref() {
                    Some(Skip(reason)) => anyhow!(Skip(reason.clone())),
                    None => anyhow!("{error:#}"),
                })?;
            lab.remove_clusters()?;
            test(lab)
        })
    }));
    trials.extend(slow.map(|(name, test)| trial(name, test).with_ignored_flag(true)));
    harness::run(trials)
}
